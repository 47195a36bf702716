// Command long runs the fault suite in its long form, and then checks the suite
// itself. Run it from the repository's root: go run ./internal/test/faults/long
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"

	"github.com/receiptlog/receiptlog/internal/test/judge"
)

func main() {
	onlyMutants := flag.Bool("mutants", false, "only check that a test fails for each removed safeguard")
	flag.Parse()
	var err error
	if !*onlyMutants {
		err = runSuite()
	}
	for _, m := range mutants {
		err = errors.Join(err, m.check())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "FAILED:", err)
		os.Exit(1)
	}
	fmt.Println("PASSED")
}

func runSuite() error {
	suite := exec.Command("go", "test", "-v", "-count=1", "-p=3", "-parallel=3", "-timeout=2h", "-run=^TestFault",
		"./internal/test/faults", "./storage/bolt/internal/hashindex", "./internal/test/e2e")
	suite.Env = append(os.Environ(), judge.LongEnv+"=1")
	suite.Stdout, suite.Stderr = os.Stdout, os.Stderr
	return suite.Run()
}
