package recovery

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/pgtest"
)

// movedTo returns a database with the logs of a directory, which keeps its last-signed files.
func movedTo(t *testing.T, url string, from Location) Location {
	to := Location{PostgresURL: url}
	_, err := Import{From: from, To: to, Move: true}.Run(t.Context())
	must(t, err)
	return to
}

// join has a node compare its last-signed files with a server that is new to it.
func join(t *testing.T, node, cluster Location) error {
	db, err := installation.Open(t.Context(), installation.Location{Dir: node.Dir, PostgresURL: cluster.PostgresURL}, installation.Serve, nil)
	if err != nil {
		return err
	}
	return db.Close()
}

func withDamagedLastSigned(t *testing.T, data Location, name string) Location {
	node := copyLocation(t, data)
	flip(t, installation.LastSignedFile(node.Dir, name), []byte("size"), 0, 1)
	return node
}

func TestADamagedLastSignedStopsOnlyItsTenant(t *testing.T) {
	server, held := pgtest.Start(t), naivetree.Range(-3, 0).Tree()
	signer := newInstallation(t, 3)
	ahead := copyLocation(t, signer)
	must(t, appendTo(t, ahead, "acme", naivetree.Range(0, 1)))

	t.Run("until it is resumed", func(t *testing.T) {
		cluster := movedTo(t, server.NewDatabase(), copyLocation(t, signer))
		must(t, errors.Join(join(t, withDamagedLastSigned(t, signer, "acme"), cluster), join(t, copyLocation(t, signer), cluster)))
		must(t, appendTo(t, cluster, tenant.Default, naivetree.Range(3, 4)))
		wantError(t, appendTo(t, cluster, "acme", nil), "could not be checked")
		must(t, resume(t, cluster, "acme", held))

		// A file that is still damaged stops it again.
		must(t, join(t, withDamagedLastSigned(t, signer, "acme"), cluster))
		wantError(t, appendTo(t, cluster, "acme", nil), "could not be checked")
		must(t, resume(t, cluster, "acme", held))
		must(t, appendTo(t, cluster, "acme", naivetree.Range(0, 1)))
	})

	for order, nodes := range map[string][]Location{
		"and hides no sound file that comes later":  {withDamagedLastSigned(t, signer, "acme"), copyLocation(t, ahead)},
		"and hides no sound file that came earlier": {copyLocation(t, ahead), withDamagedLastSigned(t, signer, "acme")},
	} {
		t.Run(order, func(t *testing.T) {
			cluster := movedTo(t, server.NewDatabase(), copyLocation(t, signer))
			must(t, errors.Join(join(t, nodes[0], cluster), join(t, nodes[1], cluster)))
			wantError(t, resume(t, cluster, "acme", held), "it signed size 4")
			wantError(t, appendTo(t, cluster, "acme", nil), "could not be checked")
		})
	}

	t.Run("unless it is the default log's, or cannot be read at all", func(t *testing.T) {
		cluster, node := movedTo(t, server.NewDatabase(), copyLocation(t, signer)), copyLocation(t, signer)
		wantError(t, join(t, withDamagedLastSigned(t, signer, tenant.Default), cluster), "is damaged")
		file := installation.LastSignedFile(node.Dir, "acme")
		must(t, errors.Join(os.Remove(file), os.Mkdir(file, 0o700)))
		wantError(t, join(t, node, cluster), filepath.Join("acme", "last-signed"))
		must(t, appendTo(t, cluster, "acme", naivetree.Range(0, 1)))
	})
}
