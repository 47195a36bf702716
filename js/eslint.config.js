import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error", complexity: ["error", 30] } },
  // The library may use only what Node and browsers share.
  { files: ["src/**"], languageOptions: { globals: globals["shared-node-browser"] } },
  { files: ["page/**"], languageOptions: { globals: globals.browser } },
  { files: ["test/**"], languageOptions: { globals: globals.nodeBuiltin } },
];
