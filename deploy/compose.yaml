# A log on PostgreSQL, and a witness. docs/operating.md says how to start them.
name: receiptlog

x-receiptlog: &receiptlog
  build:
    context: ..
    args:
      VERSION: ${RECEIPTLOG_VERSION:-}
  network_mode: service:network
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  # Keys are learnt only over HTTPS or loopback, so the log and the witness share one loopback.
  # This idle container holds it, which lets either of them restart alone.
  network:
    image: registry.k8s.io/pause:3.10
    restart: unless-stopped
    ports:
      - 127.0.0.1:8787:8787
      - 127.0.0.1:8788:8788

  log:
    <<: *receiptlog
    # Never add --init or LOGD_INIT: after a lost database it would start a second tree under the same key.
    environment:
      LOGD_LOG_ID: ${LOG_ID:?name the log, for example example.com/receipts}
      LOGD_DB_ENV: DATABASE_URL
      LOGD_TOKEN_ENV: LOG_TOKEN
      LOGD_ADMIN_TOKEN_ENV: ADMIN_TOKEN
      LOGD_WITNESS: http://127.0.0.1:8788
      LOGD_LOG_FORMAT: json
      DATABASE_URL: postgres://receiptlog@db:5432/receiptlog
      PGPASSWORD: ${DB_PASSWORD:?make one with openssl rand -hex 32}
      LOG_TOKEN: ${LOG_TOKEN:?make one with openssl rand -hex 32}
      ADMIN_TOKEN: ${ADMIN_TOKEN:?make one with openssl rand -hex 32}
    volumes:
      - log:/data
    depends_on:
      db:
        condition: service_healthy
      witness:
        condition: service_started

  witness:
    <<: *receiptlog
    command: [witness]
    environment:
      LOGD_WITNESS_LOG_URL: http://127.0.0.1:8787
    volumes:
      - witness:/data

  db:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: receiptlog
      POSTGRES_PASSWORD: ${DB_PASSWORD:?make one with openssl rand -hex 32}
      POSTGRES_INITDB_ARGS: --data-checksums
    volumes:
      - db:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that sets up a new database listens on its socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=receiptlog]
      interval: 2s
      retries: 30

volumes:
  db:
  log:
  witness:
