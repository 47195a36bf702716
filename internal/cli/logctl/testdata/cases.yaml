# The right verdict for inputs, trust and a question. Each case runs against a real log through the
# text, JSON and Markdown outputs, and then as a pack with no network. All must agree, and so must the
# JavaScript library, but for what library_test.go lists.
#
#   logged    the files that are submitted, in order; since: those submitted after the pack was made
#   files     the directory that is verified (default: logged); paths: what is named in it (default: itself)
#   trust     the issuers' keys (default: issuer, custody and principal, or none if only lines are logged); question: the other flags
#   log       witnessed (a policy then applies), tenant, or one that lies
#   evidence  flags in place of the live log, after which no pack is compared. With $REMEMBERED, the machine has seen the log
#   later     how far the verifier's clock is ahead
#   verdict   NONE stands for an error; says: phrases in every output; no pack: why none can be made
#
# A file is a chain (from, to, without; as: list, export, database or anchors), a bundle, an example, text, a link
# or lines: a JSON line for each word, and a blank one for a dash.
# replace, after, sql and cut then edit it. To log it, key names its issuer's key, and into skips submit's checks.
# The chains and bundles are synthetic, and casescene_test.go signs them.

# What a reader sees is what was signed.
- name: every form of an honest chain
  logged: [&demo {chain: demo}]
  files: [*demo, {chain: demo, as: database}, {chain: demo, as: export}, {chain: demo, as: list}]
  question: --complete --max-delay=1h
  verdict: VERIFIED
- name: a forged row with the smallest rowid
  logged: [*demo]
  files: [{chain: demo, as: database, sql: "INSERT INTO receipts (rowid, receipt_json) VALUES (-9223372036854775808, '$FORGED')"}]
  verdict: NOT VERIFIED
  no pack: receipts.db
- name: a forged row behind a column named rowid
  logged: [*demo]
  files: [{chain: demo, as: database, sql: "CREATE TABLE copy AS SELECT sequence AS rowid, * FROM receipts; DROP TABLE receipts; ALTER TABLE copy RENAME TO receipts; INSERT INTO receipts (receipt_json) VALUES ('$FORGED')"}]
  verdict: NOT VERIFIED
  no pack: receipts.db
- name: a status column that contradicts its receipt
  logged: [*demo]
  files: [{chain: demo, as: database, sql: "UPDATE receipts SET status = 'failure' WHERE sequence = 7"}]
  verdict: NOT VERIFIED
  says: [status]
  no pack: status
- name: a tool column that contradicts its receipt
  logged: [*demo]
  files: [{chain: demo, as: database, sql: "UPDATE receipts SET tool_name = 'list' WHERE sequence = 7"}]
  verdict: NOT VERIFIED
  no pack: tool_name
- name: a principal column that contradicts its receipt
  logged: [*demo]
  files: [{chain: demo, as: database, sql: "UPDATE receipts SET principal_id = 'did:user:other'"}]
  verdict: NOT VERIFIED
  no pack: principal_id
- name: an export with more receipts under another spelling
  logged: [*demo]
  files: [{chain: demo, as: export, replace: ['"receipts":', '"Receipts": [{"id": "urn:receipt:forged"}], "receipts":']}]
  verdict: PARTLY CHECKED
  says: [Receipts]
- name: an export with a false chainId
  logged: [*demo]
  files: [{chain: demo, as: export, replace: ['"chainId": "demo"', '"chainId": "audited"']}]
  verdict: NOT VERIFIED
  says: [chainId]
- name: an empty export that carries something else
  logged: [*demo]
  files: [{chain: demo, after: '{"chainId":"demo","receipts":[],"Receipts":[{"id":"urn:receipt:forged"}]}'}]
  verdict: NONE
  says: [Receipts]
  no pack: Receipts
- name: an export whose list is named with an escape
  logged: [*demo]
  files: [{chain: demo, as: export, replace: ['"receipts"', '"rec\u0065ipts"']}]
  verdict: NONE
  no pack: damaged
- name: a forged row in a database with no telling name, under a column in capitals
  logged: [*demo]
  files: [*demo, {chain: forged, as: database, name: store, sql: "ALTER TABLE receipts RENAME COLUMN receipt_json TO RECEIPT_JSON"}]
  verdict: NOT VERIFIED
- name: a text that only mentions a private key
  logged: [&note {name: note.txt, text: logged}]
  files: [*note, {name: terms.pem, text: "pay twice\nPRIVATE KEY-----\n"}]
  trust: " "
  evidence: --log-url=$URL
  verdict: NOT VERIFIED
- name: an approval inside a proof
  logged: [*demo]
  files: [{chain: demo, replace: ['"proof":{', '"proof":{"approved_by":"the board",']}]
  verdict: PARTLY CHECKED
  says: [approved_by]
- name: a number edited to another with the same double
  logged: [{chain: large number}]
  files: [{chain: large number, replace: ['1000000000000000000', '1000000000000000001']}]
  verdict: PARTLY CHECKED
  says: [amount]
- name: that number as it was signed
  logged: [{chain: large number}]
  verdict: VERIFIED
- name: a bundle with its envelope twice
  logged: [&good {bundle: good}]
  files: [{bundle: good, replace: ['{"envelope":', '{"envelope":{"payload":"e30="},"envelope":']}]
  verdict: NOT VERIFIED
- name: a bundle with a readable statement that says something else
  logged: [*good]
  files: [{bundle: good, replace: ['{"envelope":', '{"statement":{"predicate":{"tool":{"name":"orders.lookup"}}},"envelope":']}]
  verdict: NOT VERIFIED
  says: [statement]
- name: a bundle with an added member
  logged: [*good]
  files: [{bundle: good, replace: ['{"envelope":', '{"approved_by":"the board","envelope":']}]
  verdict: PARTLY CHECKED
  says: [approved_by]
- {name: two names that differ only in case, logged: [{chain: twin names}], verdict: PARTLY CHECKED, says: [the order of the members Status and status]}
- name: a journal that SQLite would roll back into the database
  logged: [*demo]
  files: [{chain: demo, as: database}, {name: receipts.db-wal}, {name: receipts.db-journal, text: pages}]
  verdict: NONE
  says: [-journal file as well]
  no pack: -journal
- name: a call dated years before it was logged
  logged: [{chain: old call}]
  question: --max-delay=1h
  verdict: NOT VERIFIED
  says: [the call of sequence 2 is dated 2020]
- {name: a receipt dated at the start of 1970, logged: [{chain: epoch}], question: --max-delay=1h, verdict: NOT VERIFIED}
- {name: an old time in a loose spelling, logged: [{chain: loose time}], question: --max-delay=1h, verdict: NOT VERIFIED}
- {name: an old time whose zone has no colon, logged: [{bundle: zone with no colon}], question: --max-delay=1h, verdict: NOT VERIFIED}
- name: an old receipt shows its date in every output
  logged: [{chain: old}]
  verdict: VERIFIED
  says: ['2020-01-02T03:04:05', no response was compared]
- {name: its date with stored proofs, logged: [{chain: old}], evidence: --slice --proofs=$PROOFS --log-key=$PEM, verdict: VERIFIED, says: ['2020-01-02T03:04:05']}
- name: one time with no zone
  logged: [{chain: no zone}]
  question: --max-delay=1h
  verdict: PARTLY CHECKED
  says: [no time zone]

# The evidence never chooses the question.
- name: an export replaced by its first receipt
  logged: [*demo]
  files: [&first {chain: demo, to: 1, name: export.json}]
  paths: [export.json]
  verdict: PARTLY CHECKED
  says: [one receipt of a longer chain, --slice]
- {name: that receipt in a directory, logged: [*demo], files: [*first], verdict: PARTLY CHECKED}
- {name: that receipt as a slice, logged: [*demo], files: [*first], question: --slice, verdict: VERIFIED, says: [not whether their chain is whole]}
- {name: that receipt in a repository, logged: [*demo], files: [*first], question: --repository --max-age=1h, verdict: NOT VERIFIED}
- {name: an export cut to one receipt, logged: [*demo], files: [{chain: demo, to: 1, as: export}], verdict: NOT VERIFIED}
- name: a pack in the place of a pull request's directory
  logged: [&head {chain: demo, to: 18}]
  since: [*demo]
  evidence: $PACK --policy=$POLICY --repository --max-age=1h
  verdict: NONE
  says: [the log has grown to 66 leaves]
- name: that pack with no age limit
  logged: [*head]
  since: [*demo]
  evidence: $PACK --policy=$POLICY --repository
  verdict: NOT VERIFIED
  says: [ends at 18 here; the log holds 22]
- name: a pack whose chain is still whole in a log that has grown
  logged: [*demo]
  since: [*good]
  evidence: $PACK --log-url=$URL
  verdict: VERIFIED
- {name: a fresh pack, logged: [*head], since: [*demo], evidence: $PACK --log-key=$VKEY, verdict: VERIFIED}
- name: a pack on a machine that has seen the larger log
  logged: [*head]
  since: [*demo]
  evidence: $PACK --log-key=$VKEY $REMEMBERED
  verdict: NONE
  says: [the log has grown to 66 leaves, --to 54]
- name: that pack as of a named size
  logged: [*head]
  since: [*demo]
  evidence: $PACK --log-key=$VKEY $REMEMBERED --to=54
  verdict: VERIFIED
  says: [has seen the log at size 66]
- {name: an old pack, logged: [*demo], later: 1h, evidence: $PACK --log-key=$VKEY, verdict: NONE, says: [--to or --max-age]}
- {name: an old pack within a named age, logged: [*demo], later: 1h, evidence: $PACK --log-key=$VKEY --max-age=2h, verdict: VERIFIED}
- {name: a pack older than allowed, logged: [*demo], later: 1h, evidence: $PACK --log-key=$VKEY --max-age=30m, verdict: NOT VERIFIED}
- {name: an old head, logged: [*demo], later: 1h, verdict: NONE}
- {name: another tenant under the key alone, log: tenant, logged: [*demo], evidence: $PACK --log-key=$PEM, verdict: PARTLY CHECKED, says: [--log-id]}
- {name: a complete set in another tenant, log: tenant, logged: [*good], evidence: $PACK --log-key=$PEM --complete, verdict: PARTLY CHECKED, says: [--log-id]}
- {name: a pack that chooses among a policy's logs, logged: [*demo], evidence: $PACK --policy=$TWO_LOGS, verdict: PARTLY CHECKED, says: [--log-id]}
- {name: that log named, logged: [*demo], evidence: $PACK --policy=$TWO_LOGS --log-id=$ID, verdict: VERIFIED}
- {name: a pack that is named as one, logged: [*head], since: [*demo], evidence: $PACK --policy=$POLICY, verdict: VERIFIED, says: [log was not asked]}
- {name: a tenant that is named, log: tenant, logged: [*demo], evidence: $PACK --log-key=$PEM --log-id=$ID, verdict: VERIFIED}
- {name: the id that follows from the key, logged: [*demo], evidence: $PACK --log-key=$PEM, verdict: VERIFIED}
- {name: an empty range, logged: [*demo], question: --complete --from=16 --to=16, verdict: NONE, says: [has no leaves]}
- {name: a range that starts at the log's end, logged: [*demo], question: --complete --from=66, verdict: NONE, says: [has no leaves]}
- name: unsigned JSON in the shape of Agentics
  logged: [{example: agentics-receipts.json}]
  question: --allow-partial
  verdict: NOT VERIFIED
- name: a chain under an issuer who is named by a fingerprint
  logged: [{chain: forged, into: the log}]
  trust: --issuer-fingerprint=0000000000000000000000000000000000000000000000000000000000000000
  question: --allow-partial --slice
  verdict: NOT VERIFIED

# Nothing is passed over in silence.
- {name: a forgery as a dotfile, logged: [*good], files: [*good, {bundle: forged, name: .forged.json}], verdict: PARTLY CHECKED, says: [.forged.json]}
- {name: a forgery in a hidden directory, logged: [*good], files: [*good, {chain: forged, name: .old/more/x}], verdict: PARTLY CHECKED, says: [.old]}
- {name: a link, logged: [*good], files: [*good, {link: forged, name: link.json}], verdict: PARTLY CHECKED, says: [link.json]}
- {name: a forgery in the outbox, logged: [*good], files: [*good, {bundle: forged, name: outbox/$ID.json}], verdict: PARTLY CHECKED, says: [outbox]}
- {name: a forged outbox entry, logged: [*good], files: [*good, {bundle: forged, as: outbox entry, name: outbox/$ID.json}], verdict: PARTLY CHECKED}
- {name: a forgery among the salts, logged: [*good], files: [*good, {bundle: forged, name: salts/$ID.json}], verdict: PARTLY CHECKED, says: [salts]}
- name: a forgery named as a proof
  logged: [*good]
  files: [*good, {bundle: forged, name: 0000000000000000000000000000000000000000000000000000000000000000.tlog-proof}]
  verdict: PARTLY CHECKED
  says: [00.tlog-proof]
- {name: a forgery named as a part of a database, logged: [*demo], files: [{chain: demo, as: database}, {chain: forged, name: receipts.db-shm}], verdict: PARTLY CHECKED}
- {name: a forgery named as an anchor file, logged: [*demo], files: [*demo, {chain: forged, name: anchor.ndjson}], verdict: PARTLY CHECKED}
- {name: a forged call in an anchor file's form, logged: [*demo], files: [*demo, {chain: forged, as: anchors}], verdict: PARTLY CHECKED}
- {name: a true anchor file, logged: [*demo], files: [*demo, &anchors {chain: rotating, from: 4, to: 4, as: anchors}], verdict: VERIFIED, says: [anchor.ndjson]}
- {name: one under another name, logged: [*demo], files: [*demo, {<<: *anchors, name: anchors.jsonl}], verdict: VERIFIED}
- {name: a forgery after other lines, logged: [*good], files: [*good, {chain: forged, name: log.jsonl, after: "{\"a\":1}\n{\"a\":2}\n"}], verdict: PARTLY CHECKED}
- {name: a hidden forgery after other lines, logged: [*good], files: [*good, {bundle: forged, name: .more, after: "one\ntwo\n"}], verdict: PARTLY CHECKED}
- {name: a forgery in a subdirectory, logged: [*good], files: [*good, {bundle: forged, name: sub/$ID.json}], question: --repository, verdict: NOT VERIFIED}
- {name: a forgery not named as JSON, logged: [*good], files: [*good, {bundle: forged, name: old.bak}], question: --repository, verdict: NOT VERIFIED}
- {name: a forged authorization, logged: [*good], files: [*good, {bundle: forged authorization, name: $ID.authorization.json}], question: --repository, verdict: NOT VERIFIED}
- {name: a copy under another name, logged: [*good], files: [*good, {bundle: good, name: copy.json}], verdict: VERIFIED}
- {name: that copy in a repository, logged: [*good], files: [*good, {bundle: good, name: copy.json}], question: --repository, verdict: NOT VERIFIED}
- {name: JSON that is no receipt, logged: [*good], files: [*good, {name: more.json, text: '{"tool": "orders.refund"}'}], verdict: PARTLY CHECKED, says: [more.json]}
- {name: a path that is gone, logged: [*good], paths: [., gone], verdict: NONE, says: [gone], no pack: gone}
- {name: no files, files: [], verdict: NONE, no pack: no files}
- name: what an honest issuer keeps beside its receipts
  logged: [*good, &granted {bundle: granted}]
  files: &kept
    - *good
    - *granted
    - {bundle: authorization, name: $ID.authorization.json}
    - {bundle: later, as: outbox entry, name: outbox/$ID.json}
    - {name: salts/00000000-0000-4000-8000-000000000000.json, text: '{"receiptId": "00000000-0000-4000-8000-000000000000", "salts": {"[\"request\"]": "00"}}'}
    - {name: README.md, text: The receipts of the support agent.}
    - {name: .gitkeep}
  question: --complete
  verdict: VERIFIED
  says: [README.md, outbox, salts, .gitkeep]
- {name: the same in a repository, logged: [*good, *granted], files: *kept, question: --repository, verdict: VERIFIED, says: [README.md, authorization.json]}

# A second story.
- {name: a receipt signed again under its id, logged: [*good, {bundle: same id, into: the log}], files: [{bundle: same id}], verdict: NOT VERIFIED, says: [another receipt for this id]}
- name: the first receipt, whose slot the second has taken
  logged: [{bundle: good, into: the log}, {bundle: same id}]
  files: [*good]
  verdict: NOT VERIFIED
  says: [another has taken that since]
- name: the second, in a set that must be complete
  logged: [{bundle: good, into: the log}, {bundle: same id}]
  files: [{bundle: same id}]
  question: --complete
  verdict: NOT VERIFIED
- name: both receipts of one id, with no slot
  logged: [{bundle: good, into: the log}, {bundle: same id, into: the log}]
  files: [*good, {bundle: same id, name: again/$ID.json}]
  verdict: NOT VERIFIED
  says: [a different receipt with the same id]
- {name: a receipt that its issuer logged with no slot, logged: [{bundle: good, into: the log}], verdict: VERIFIED, says: [without the slot of its id]}
- name: a receipt signed again under a second key
  logged: [*good, {bundle: 'same id, second key', key: second}]
  files: [{bundle: 'same id, second key'}]
  trust: --issuer-key=$KEYS/custody.pub --issuer-key=$KEYS/second.pub
  verdict: NOT VERIFIED
- name: an authorization that is not its receipt's
  logged: [*granted]
  files: [*granted, {bundle: other authorization, name: $ID.authorization.json}]
  question: --repository
  verdict: NOT VERIFIED
  says: [the same id]
- {name: a log that refuses lookups, log: refuses lookups, logged: [*good, {bundle: same id, into: the log}], files: [{bundle: same id}], verdict: NOT VERIFIED}
- {name: one id twice in a chain, logged: [{chain: one id twice, into: its slots}], verdict: NOT VERIFIED}
- {name: a tail signed again, logged: [*demo, {chain: resigned, into: the log}], files: [{chain: resigned}], verdict: NOT VERIFIED, says: [sequence 3 to 22, one key is in use on two hosts]}
- name: a chain signed again under the new key, with both keys named
  logged: &restarted [&rotating {chain: rotating}, {chain: restarted, into: its slots}]
  files: [{chain: restarted}]
  trust: --issuer-key=$KEYS/issuer.pub --issuer-key=$KEYS/next.pub
  verdict: NOT VERIFIED
  says: [starts under another key of this issuer]
- {name: the same with the new key alone, logged: *restarted, files: [{chain: restarted}], trust: --issuer-key=$KEYS/next.pub, verdict: NOT VERIFIED}
- {name: a slice of it, logged: *restarted, files: [{chain: restarted, from: 5}], trust: --issuer-key=$KEYS/next.pub, question: --slice, verdict: NOT VERIFIED}
- {name: a true slice under the new key alone, logged: *restarted, files: [{chain: rotating, from: 5}], trust: --issuer-key=$KEYS/next.pub, question: --slice, verdict: VERIFIED}
- name: a later chain signed again under the old key
  logged: [*rotating, {chain: under next, key: next}, {chain: under first, into: its slots}]
  files: [{chain: under first}]
  verdict: NOT VERIFIED
  says: [starts under another key of this issuer]
- {name: a key between two rotations, logged: [*rotating, {chain: under next, key: next}, {chain: rotating again, key: next}], question: --complete, verdict: VERIFIED}
- name: a thief of that key
  logged: [*rotating, {chain: rotating again, key: next}, {chain: backdated, key: next}]
  verdict: PARTLY CHECKED
  says: [logged after its key was retired]
- name: a thief who rotates it
  logged: [*rotating, {chain: rotating again, key: next}, {chain: rotating elsewhere, key: next}]
  files: [*rotating, {chain: rotating elsewhere}]
  verdict: PARTLY CHECKED
  says: [had been rotated to another already]
- {name: a rotated chain is complete, logged: [*rotating], question: --complete, verdict: VERIFIED}
- name: two issuers with one chain id
  logged: [*demo, {chain: second issuer, key: other}]
  trust: --issuer-key=$KEYS/issuer.pub --issuer-key=$KEYS/other.pub
  verdict: VERIFIED
- {name: a receipt after an empty slot, logged: &hole [{chain: demo, to: 4, without: [3], into: its slots}], files: [{chain: demo, from: 4, to: 4}], question: --slice, verdict: NOT VERIFIED, says: [the slot of sequence 3]}
- {name: that receipt by itself, logged: *hole, files: [{chain: demo, from: 4, to: 4}], verdict: NOT VERIFIED}
- {name: the receipts before that slot, logged: *hole, files: [{chain: demo, to: 2}], verdict: VERIFIED}
- name: a receipt logged beside its chain's slots
  logged: [{chain: demo, to: 2}, {chain: demo, from: 3, to: 3, into: the log}]
  files: [{chain: demo, from: 2, to: 3}]
  question: --slice
  verdict: PARTLY CHECKED
- name: a slice that follows another receipt than the log's
  logged: [{chain: demo, to: 3}, {chain: resigned, to: 4, without: [2, 3], into: its slots}]
  files: [{chain: resigned, from: 4, to: 4}]
  question: --slice
  verdict: NOT VERIFIED
  says: [another receipt for sequence 3]
- name: the same after a gap
  logged: [{chain: demo, to: 3}, {chain: resigned, to: 4, without: [2, 3], into: its slots}]
  files: [{chain: resigned, to: 4, without: [2, 3]}]
  question: --slice
  verdict: NOT VERIFIED
  says: [another receipt for sequence 3]

# Under a policy, no finding rests on the log's word alone.
- {name: a witnessed chain, log: witnessed, logged: [*demo, *good], question: --complete, verdict: VERIFIED}
- {name: a false absence, log: 'witnessed, denies the last leaves', logged: [*demo], files: [{chain: demo, to: 20}], verdict: NOT VERIFIED, says: [the log holds 22]}
- name: a false absence of an id's slot
  log: witnessed, denies the last leaves
  logged: [*good, {bundle: same id, into: the log}]
  files: [{bundle: same id}]
  verdict: NOT VERIFIED
- {name: a recording of the log, log: a recording, logged: [*good], evidence: --log-url=$URL, verdict: NOT VERIFIED, says: [other leaves than were asked for]}

# An honest file is never accused.
- {name: earlier chains after a rotation, logged: &rotated [{chain: earlier}, *rotating], trust: --issuer-key=$KEYS/rotated.pub, question: --complete, verdict: VERIFIED}
- {name: the same under the first key, logged: *rotated, verdict: VERIFIED}
- name: a chain that is logged after its key was retired
  logged: [*rotating, {chain: earlier}]
  trust: --issuer-key=$KEYS/rotated.pub
  verdict: PARTLY CHECKED
  says: [logged after its key was retired]
- {name: a slice with stored proofs, logged: [*demo], files: [{chain: demo, from: 5, to: 9}], evidence: --slice --proofs=$PROOFS --log-key=$PEM, verdict: VERIFIED, says: [not that they are in their slots]}
- {name: a chain with stored proofs, logged: [*demo], evidence: --proofs=$PROOFS --log-key=$PEM, verdict: PARTLY CHECKED}
- {name: a bundle with stored proofs, logged: [*good], evidence: --proofs=$PROOFS --log-key=$PEM, verdict: VERIFIED}
- {name: a copy that its issuer has outgrown, logged: [*demo], files: [*head], verdict: NOT VERIFIED, says: [whole as of size 55, --to 55]}
- {name: that copy as of then, logged: [*demo], files: [*head], question: --to=55, verdict: VERIFIED}
- {name: only the newest receipts, logged: [*demo], files: [{chain: demo, from: 13, as: list}], verdict: NOT VERIFIED, says: [--slice]}
- {name: a damaged last line, logged: [*demo], files: [{chain: demo, cut: 100}], verdict: NONE, says: [line 22], no pack: line 22}
- {name: a damaged receipt, logged: [*good], files: [{bundle: good, cut: 100}], verdict: NONE, no pack: damaged}
- {name: a plain file, logged: [&text {name: notes.txt, text: "one\ntwo\n"}], trust: ' ', verdict: LOGGED}
- {name: that file with other line ends, logged: [*text], files: [{name: notes.txt, text: "one\r\ntwo\r\n"}], trust: ' ', verdict: NOT VERIFIED, says: [other line ends]}
- {name: the same with stored proofs, logged: [*text], files: [{name: notes.txt, text: "one\r\ntwo\r\n"}], trust: ' ', evidence: --proofs=$PROOFS --log-key=$PEM, verdict: NOT VERIFIED, says: [other line ends]}

# All that an issuer logged. Periods need a clock, and are in trails_test.go.
- name: two issuers' receipts among others' files
  log: witnessed
  logged: [*demo, *text, {chain: second issuer, key: other}, *good]
  files: [*demo, *good]
  question: --complete=issuer
  verdict: VERIFIED
  says: ['22']
- {name: a deleted chain passes by default, logged: [*demo, {chain: earlier}], files: [*demo], verdict: VERIFIED, says: ['22', '24']}
- {name: but not as all of its issuer's, logged: [*demo, {chain: earlier}], files: [*demo], question: --complete=issuer, verdict: NOT VERIFIED, says: [2 receipts of key]}
- {name: a withheld bundle, logged: [*good, {bundle: later}], files: [*good], question: --complete=issuer, verdict: NOT VERIFIED, says: [1 receipt of key]}
- {name: an issuer of whom nothing is given, logged: [*demo, *good], files: [*demo], question: --complete=issuer, verdict: NOT VERIFIED, says: [1 receipt of key]}
- {name: that receipt excepted, logged: [*demo, *good], files: [*demo], question: --complete=issuer --except=68, verdict: VERIFIED, says: ['68']}
- {name: a stray excepted from a range with its marker and slot, logged: [*demo, *good], files: [*demo], question: --complete --except=68, verdict: VERIFIED, says: ['68']}
- {name: another leaf excepted, logged: [*demo, *text, *good], files: [*demo], question: --complete --except=66, verdict: NOT VERIFIED}
- {name: receipts in no trail, logged: [{chain: demo, into: its slots}], question: --complete=issuer, verdict: PARTLY CHECKED, says: [no trusted key had a trail]}
- {name: receipts that were entered later, logged: [{chain: demo, into: its slots}, *demo], files: [*demo], question: --complete=issuer, verdict: PARTLY CHECKED, says: [only since a later time]}
- {name: both keys of a rotation, logged: *rotated, trust: --issuer-key=$KEYS/rotated.pub, question: --complete=issuer, verdict: VERIFIED}
- {name: a chain under the retired key left out, logged: *rotated, files: [*rotating], trust: --issuer-key=$KEYS/rotated.pub, question: --complete=issuer, verdict: NOT VERIFIED}
- {name: stored proofs show no trail, logged: [*demo], evidence: --complete=issuer --proofs=$PROOFS --log-key=$PEM, verdict: NONE}

# JSON Lines in no known format.
- {name: a file of lines, logged: [&lines {lines: a b c b d}], verdict: LOGGED, says: [no signature was checked]}
- {name: lines under a policy, log: witnessed, logged: [*lines], verdict: LOGGED}
- {name: lines with other ends, logged: [*lines], files: [{lines: a - b c b d, name: A.NDJSON, after: "\uFEFF\r\n", replace: ["}\n", "}\r\n"], cut: 1}], verdict: LOGGED}
- {name: lines that grew, logged: [{lines: a b}, *lines], files: [*lines], verdict: LOGGED}
- {name: a cut tail, logged: [{lines: a b c}, *lines], files: [&cutlines {lines: a b c}], verdict: NOT VERIFIED, says: [ends at line 3, 2 more lines]}
- {name: a cut tail as of its size, logged: [*lines], files: [*cutlines], question: --to=6, verdict: LOGGED}
- {name: a cut that the log hides, log: "witnessed, denies the last leaves", logged: [*lines], files: [*cutlines], verdict: NOT VERIFIED}
- {name: a cut inside a line, logged: [*lines], files: [{lines: a b c, cut: 4}], verdict: NOT VERIFIED, says: [line 3 is not]}
- {name: an edited line, logged: [*lines], files: [&edited {lines: a - b x b d}], verdict: NOT VERIFIED, says: [line 4 is not, same first line]}
- {name: a dropped line, logged: [*lines], files: [{lines: a c b d}], verdict: NOT VERIFIED, says: [line 2 is not]}
- {name: swapped lines, logged: [*lines], files: [{lines: a b b c d}], verdict: NOT VERIFIED, says: [line 3 is not]}
- {name: a repeated last line, logged: [*lines], files: [&longer {lines: a b c b d d}], verdict: NOT VERIFIED, says: [before line 6]}
- {name: a dropped first line, logged: [*lines], files: [&headless {lines: b c b d}], verdict: NOT VERIFIED, says: [starts with line 1, edited or dropped]}
- {name: an edited first line, logged: [*lines], files: [&reheaded {lines: x b c b d}], verdict: NOT VERIFIED, says: [starts with line 1]}
- {name: a first line that is no longer JSON, logged: [*lines], files: [{lines: a b c b d, after: "{\n"}], verdict: NOT VERIFIED, says: [starts with line 1]}
- {name: a dropped first line submitted again, logged: [*lines, *headless], files: [*headless], verdict: PARTLY CHECKED, says: [in the same order]}
- {name: an edited first line submitted again, logged: [*lines, *reheaded], files: [*reheaded], verdict: LOGGED, says: [Either files share lines]}
- {name: which only a complete set shows, logged: [*lines, *reheaded], files: [*reheaded], question: --complete, verdict: NOT VERIFIED}
- {name: files that share lines, logged: [*lines, {lines: d b e, name: other.jsonl}], verdict: LOGGED}
- {name: a half-written last line, logged: [{lines: a b c, cut: 4}], verdict: PARTLY CHECKED, says: [line 3 is not logged]}
- {name: that line finished, logged: [{lines: a b c, cut: 4}, *lines], files: [*lines], verdict: LOGGED}
- {name: a line that is not JSON, logged: [{lines: a b c, replace: ['"b"}', '"b']}], verdict: LOGGED}
- {name: such a line last and without its line end, logged: [{lines: a b, replace: ['"b"}', '"b']}], files: [{lines: a b, replace: ['"b"}', '"b'], cut: 1}], verdict: LOGGED}
- {name: an emptied file, logged: [*lines], files: [{name: audit.jsonl}], verdict: NOT VERIFIED, says: [it has no lines]}
- {name: an emptied file when an empty one is logged, logged: [*lines, {name: empty}], files: [{name: audit.jsonl}], trust: ' ', verdict: PARTLY CHECKED}
- {name: documents that are only named as lines, logged: [{name: a.jsonl, text: "{\n  \"a\": 1\n}"}, {name: b.jsonl, text: "{\n  \"b\": 1\n}\n"}], trust: ' ', verdict: LOGGED}
- {name: one line, logged: [*lines], files: [&line {lines: c}], question: --slice, verdict: LOGGED, says: [not their order]}
- {name: some lines under another name, logged: [*lines], files: [{lines: a d, name: lines.txt}], question: --slice, verdict: LOGGED}
- {name: a slice with an edited line, logged: [*lines], files: [*edited], question: --slice, verdict: NOT VERIFIED, says: [line 4]}
- {name: one line by its proof, logged: [*lines], files: [*line], evidence: --slice --proofs=$PROOFS --log-key=$PEM, verdict: LOGGED}
- {name: repeated lines by their cosigned proofs, log: witnessed, logged: [*lines], evidence: --slice --proofs=$PROOFS --policy=$POLICY, verdict: LOGGED}
- {name: proofs do not show a whole file, logged: [*lines], evidence: &offline --proofs=$PROOFS --log-key=$PEM, verdict: PARTLY CHECKED, says: [file is whole, no signature was checked]}
- {name: but they show an edit, logged: [*lines], files: [*edited], evidence: *offline, verdict: NOT VERIFIED, says: [line 4]}
- {name: lines and slots are explained, logged: [*lines], question: --complete, verdict: PARTLY CHECKED, says: [every leaf belongs to a given file]}

# The order in the log settles whether a file's own leaf counts.
- {name: lines that were logged whole, logged: [&whole {lines: a b c b d, into: one leaf}], verdict: LOGGED}
- {name: whole and then by lines, logged: [*whole, *lines], files: [*lines], verdict: LOGGED}
- {name: both are explained, logged: [*whole, *lines], files: [*lines], question: --complete, verdict: PARTLY CHECKED, says: [every leaf belongs]}
- {name: in either order, logged: [*lines, *whole], files: [*lines], question: --complete, verdict: PARTLY CHECKED, says: [every leaf belongs]}
- {name: whole by its proof, logged: [{lines: a b c b d, name: audit.txt}, *lines], files: [*lines], evidence: *offline, verdict: LOGGED}
- {name: whole before it grew, logged: [&cutwhole {lines: a b c, into: one leaf}, *lines], files: [*cutlines], verdict: LOGGED, says: [an earlier state]}
- {name: whole before another file took its first line, logged: [{lines: a x, into: one leaf}, *lines], files: [{lines: a x}], verdict: LOGGED}
- {name: whole with a line of an earlier file, logged: [*lines, {lines: x b y, into: one leaf}], files: [{lines: x b y}], verdict: LOGGED}
- {name: whole with other line ends, logged: [*whole], files: [{lines: a b c b d, replace: ["}\n", "}\r\n"]}], verdict: NOT VERIFIED, says: [other line ends]}
- {name: a cut copy logged whole afterwards, logged: [*lines, *cutwhole], files: [*cutlines], verdict: NOT VERIFIED, says: [ends at line 3]}
- {name: also if the file was logged whole first, logged: [*whole, *lines, *cutwhole], files: [*cutlines], verdict: NOT VERIFIED}
- {name: an edited copy logged whole afterwards, logged: [*lines, {<<: *edited, into: one leaf}], files: [*edited], verdict: NOT VERIFIED, says: [does not count]}
- {name: that copy as a slice, logged: [*lines, {<<: *edited, into: one leaf}], files: [*edited], question: --slice, verdict: NOT VERIFIED}
- {name: a longer copy logged whole afterwards, logged: [*lines, {<<: *longer, into: one leaf}], files: [*longer], verdict: NOT VERIFIED}
- {name: a headless copy logged whole afterwards, logged: [*lines, {<<: *headless, into: one leaf}], files: [*headless], verdict: NOT VERIFIED}
- {name: a new first line logged whole afterwards, logged: [*lines, {<<: *reheaded, into: one leaf}], files: [*reheaded], verdict: NOT VERIFIED}
- {name: a cut copy by its later proof, logged: [*lines, &renamed {lines: a b c, name: audit.txt}], files: [*cutlines], evidence: *offline, verdict: PARTLY CHECKED}
- {name: a cut copy under another name, logged: [*lines, {<<: *renamed, into: one leaf}], files: [*renamed], verdict: NOT VERIFIED, says: [ends at line 3]}
- {name: a headless copy under another name, logged: [*lines, &moved {lines: c b d, name: audit.txt}], files: [*moved], verdict: NOT VERIFIED}
- {name: a document that equals a first line, logged: [*lines, &lone {lines: a, name: a.json}], files: [*lone], verdict: LOGGED}
- {name: a copy cut to one line under another name, logged: [*lines], files: [*lone], verdict: NOT VERIFIED, says: [ends at line 1]}
- {name: a cut after a torn first line, logged: [&torn {lines: a b, after: "{\"event\":\n"}, {<<: *torn, lines: a b c}], files: [*torn], verdict: NOT VERIFIED}
- {name: a rotated file, logged: [*lines], files: [&rotatedlines {lines: a b c b d, name: audit.jsonl.1}], verdict: LOGGED}
- {name: one that grew before it was rotated, logged: [*cutlines, *rotatedlines], files: [*rotatedlines], verdict: LOGGED}
- {name: its state before it grew, logged: [*cutlines, *rotatedlines], files: [*cutlines], verdict: NOT VERIFIED, says: [2 more lines]}
- {name: a line does not stand for a file, logged: [{name: c.json, text: '{"event":"c"}'}], files: [*line], trust: ' ', question: --slice, verdict: NOT VERIFIED}
- {name: lines when an issuer is named, logged: [*lines], paths: [audit.jsonl], trust: --issuer-key=$KEYS/issuer.pub, verdict: NOT VERIFIED, says: [file is a receipt], no pack: no receipt}
- {name: logged lines among an issuer's receipts, logged: [*demo, *lines], verdict: PARTLY CHECKED, says: [audit.jsonl]}

# A hash, or a proof, by itself. The hash is the SHA-256 of that plain file.
- {name: a hash, logged: [*text], paths: [], trust: ' ', evidence: &hash --hash=c3f9c8c283a2b1f2f1896f27a01cbe3cddc0c9d93f752e4639035a0f5b36f6e8 --log-url=$URL, verdict: LOGGED}
- {name: a hash that is not logged, logged: [*good], paths: [], trust: ' ', evidence: *hash, verdict: NOT VERIFIED}
- {name: a hash when an issuer is named, logged: [*text], paths: [], evidence: *hash, verdict: PARTLY CHECKED, says: [shows no signature]}
- {name: a hash by its stored proof, logged: [*text], paths: [], trust: ' ', evidence: --hash=c3f9c8c283a2b1f2f1896f27a01cbe3cddc0c9d93f752e4639035a0f5b36f6e8 --proofs=$PROOFS --log-key=$VKEY, verdict: LOGGED}
- {name: a proof, log: witnessed, logged: [*text], paths: [], trust: ' ', evidence: $PROOFS/b177307e8c2420716ec499fd02dc5817ba272705425c44200d738c507b11ad4f.tlog-proof --policy=$POLICY, verdict: LOGGED}
- {name: a proof with no log asked, logged: [*text], paths: [], trust: ' ', evidence: $PROOFS/b177307e8c2420716ec499fd02dc5817ba272705425c44200d738c507b11ad4f.tlog-proof --log-key=$VKEY, verdict: LOGGED}
- {name: a proof of another log, logged: [*text], paths: [], trust: ' ', evidence: $PROOFS/b177307e8c2420716ec499fd02dc5817ba272705425c44200d738c507b11ad4f.tlog-proof --log-key=$KEYS/other.pub, verdict: NOT VERIFIED}
- {name: a proof of another hash, logged: [*text], paths: [], trust: ' ', evidence: $PROOFS/b177307e8c2420716ec499fd02dc5817ba272705425c44200d738c507b11ad4f.tlog-proof --hash=0000000000000000000000000000000000000000000000000000000000000000 --log-key=$VKEY, verdict: NOT VERIFIED}
