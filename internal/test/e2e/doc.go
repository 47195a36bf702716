// Package e2e tests logd and logctl as processes, the way users run them.
package e2e
