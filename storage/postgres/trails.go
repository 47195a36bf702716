package postgres

import (
	"context"
	"errors"
)

// trailsVersion is that of a database in which some log has a marker. Its tables are those of version 1,
// but a release that knows no trails would let clients forge markers, so it must refuse the database.
const trailsVersion = 2

// errRaised says that a change was not written, because the version had to be raised first.
var errRaised = errors.New("the schema's version was raised")

// raiseVersion has a transaction to itself. A writer reads the version before it waits for a log's lock, so one that
// waited behind the first marker's commit would not see it raised. The lock on nodes, which every writer
// shares from before that read, lets those under way finish first.
func raiseVersion(ctx context.Context, c conn) error {
	c.rollback(ctx)
	return c.commit(ctx,
		sql(`BEGIN`),
		sql(oneAtATimeSQL),
		sql(`LOCK TABLE receiptlog.nodes IN EXCLUSIVE MODE`),
		sql(`UPDATE receiptlog.installation SET version = $1 WHERE version < $1`, trailsVersion),
		sql(`COMMIT`))
}
