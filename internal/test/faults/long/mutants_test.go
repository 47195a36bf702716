package main

import "testing"

func TestEachSafeguardIsStillWhereItIsRemoved(t *testing.T) {
	for _, m := range mutants {
		if _, err := m.source("../../../.."); err != nil {
			t.Error(err)
		}
	}
}
