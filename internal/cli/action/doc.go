// Package action holds run.sh, the script behind action.yml, and the tests of both.
package action
