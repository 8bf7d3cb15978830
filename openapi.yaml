openapi: 3.0.3
info:
  title: leasesvc
  version: "1"
  license: {name: MIT}
  description: |
    Named, expiring leases for locks, leader election and once-per-tick jobs.

    Every field may come in the query string, a JSON body or a form body. A body
    that starts with `{` is JSON, whatever its label. Field names ignore case,
    numbers and booleans may be quoted, and `null` means absent. A field that is
    unknown, empty, out of range or given twice with different values is a 400.

    A 409 or 410 states a fact about the lease. After a 503 `unavailable` the
    outcome is unknown: repeat the request with the same secret.
servers:
  - url: /
security: [{bearer: []}, {basic: []}, {}]

paths:
  /leases/{name}/acquire:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: acquire
      summary: Begin a term
      description: Needs the role `campaign`. Repeated with the live term's secret, it renews that term, and keeps any value or TTL that a renewal has set.
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Acquire"}
            examples:
              lock: {value: {holder: web-1, ttl: 30s, secret: 4f9c1e7ab2d84c05a6e3}}
              election: {value: {holder: web-2, wait: 25s, priority: 2, preempt: true, value: "10.0.0.2:7000"}}
              cron: {value: {schedule: "0 3 * * *", timezone: Europe/Berlin, attempts: 2}}
          application/x-www-form-urlencoded:
            schema: {$ref: "#/components/schemas/Acquire"}
      responses:
        "200": {$ref: "#/components/responses/Grant"}
        "409": {$ref: "#/components/responses/Refused"}
        "410": {$ref: "#/components/responses/Lost"}
        "429": {$ref: "#/components/responses/Problem"}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /leases/{name}/renew:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: renew
      summary: Extend a term, and perhaps change its value
      description: Needs the role `campaign`. The expiry never moves earlier.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Renew"}
            example: {secret: 4f9c1e7ab2d84c05a6e3}
          application/x-www-form-urlencoded:
            schema: {$ref: "#/components/schemas/Renew"}
      responses:
        "200": {$ref: "#/components/responses/Grant"}
        "409": {$ref: "#/components/responses/Refused"}
        "410": {$ref: "#/components/responses/Lost"}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /leases/{name}/release:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: release
      summary: End a term, or leave the queue
      description: Needs the role `campaign`. Repeating it answers 200. Given a name that has slots, it frees whichever slot the secret holds.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Release"}
            example: {secret: 4f9c1e7ab2d84c05a6e3, exit_code: 0, note: 312 files}
          application/x-www-form-urlencoded:
            schema: {$ref: "#/components/schemas/Release"}
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        "410": {$ref: "#/components/responses/Lost"}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /leases/{name}/revoke:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: revoke
      summary: Make a term's holder stop
      description: Needs the role `admin`. The term lasts until it is released or expires, and its tick gets no further attempt.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Revoke"}
            example: {epoch: 7, reason: draining web-1}
          application/x-www-form-urlencoded:
            schema: {$ref: "#/components/schemas/Revoke"}
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        "409": {$ref: "#/components/responses/Refused"}
        "410": {$ref: "#/components/responses/Lost"}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /leases/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: get
      summary: Read or watch a lease
      description: Needs the role `read`. With `wait`, it answers once the lease exists with another cursor, or when the time is up.
      parameters:
        - {name: wait, in: query, description: Up to 60s., schema: {type: string}, example: 25s}
        - {name: cursor, in: query, description: From an earlier reply. Needs `wait`., schema: {type: string}}
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: forget
      summary: Hide a lease, and drop its history, output, schedule, checkpoint and `done`
      description: Needs the role `admin`. The epoch and the last tick are kept.
      responses:
        "204": {description: The lease is hidden until it is next acquired.}
        "409": {$ref: "#/components/responses/Refused"}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /leases/{name}/check:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: check
      summary: Ask whether a term lasts unrevoked
      description: Needs the role `read`.
      parameters:
        - {name: epoch, in: query, schema: {$ref: "#/components/schemas/Epoch"}, example: 7}
        - {name: holder, in: query, description: "In place of `epoch`: ask whether this holder leads, confirmed and unrevoked.", schema: {type: string}}
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        "410": {$ref: "#/components/responses/Lost"}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /leases/{name}/history:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: history
      summary: List ended terms, newest first
      description: Needs the role `read`. The last 100 are kept.
      parameters: [{$ref: "#/components/parameters/limit"}]
      responses:
        "200":
          description: The terms.
          content:
            application/json:
              schema:
                type: object
                required: [terms]
                properties:
                  terms: {type: array, items: {$ref: "#/components/schemas/EndedTerm"}}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /leases/{name}/expect:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: expect
      summary: Declare a job, or a lease that must always be held
      description: Needs the role `campaign`. Give `schedule`, `held` or `none`. Repeating it changes nothing.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Expect"}
            example: {schedule: "0 3 * * *", timezone: Europe/Berlin, late: 10m}
          application/x-www-form-urlencoded:
            schema: {$ref: "#/components/schemas/Expect"}
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /leases/{name}/output:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: saveOutput
      summary: Keep what a term's job printed
      description: Needs the role `campaign`. The term may have ended. A lease keeps its last 10 outputs, and its latest failure's.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/SaveOutput"}
            example: {secret: 4f9c1e7ab2d84c05a6e3, output: disk full}
          application/x-www-form-urlencoded:
            schema: {$ref: "#/components/schemas/SaveOutput"}
      responses:
        "204": {description: It is kept.}
        "410": {$ref: "#/components/responses/Lost"}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
    get:
      operationId: output
      summary: Read what a term's job printed
      description: Needs the role `campaign`, since output can hold secrets.
      parameters:
        - {name: epoch, in: query, description: The latest output by default., schema: {$ref: "#/components/schemas/Epoch"}}
      responses:
        "200":
          description: The output.
          content:
            application/json:
              schema:
                type: object
                required: [epoch, output, truncated]
                properties:
                  epoch: {$ref: "#/components/schemas/Epoch"}
                  output: {type: string}
                  truncated: {type: boolean, description: Its start is missing.}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /leases/{name}/pause:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: pause
      summary: Keep terms from beginning
      description: Needs the role `admin`. A running term goes on. Ticks that fall in the pause are not overdue. The name need not exist yet.
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Pause"}
            example: {for: 2h, reason: database upgrade}
          application/x-www-form-urlencoded:
            schema: {$ref: "#/components/schemas/Pause"}
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /leases/{name}/resume:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: resume
      summary: End a pause
      description: Needs the role `admin`.
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /leases/{name}/retry:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: retry
      summary: Give the latest tick one more attempt
      description: Needs the role `admin`. The tick must have failed, been revoked or been missed. A repeat with the same epoch adds nothing.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Retry"}
            example: {epoch: 7}
          application/x-www-form-urlencoded:
            schema: {$ref: "#/components/schemas/Retry"}
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        "409": {$ref: "#/components/responses/Refused"}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /leases/{name}/trigger:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: trigger
      summary: Have one live host run the job now
      description: >-
        Needs the role `admin`. The run uses no tick, and waits for one that is under way. A repeat adds nothing while
        a triggered run waits or goes on. It is refused if the job is paused, or no live host has it.
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Trigger"}
          application/x-www-form-urlencoded:
            schema: {$ref: "#/components/schemas/Trigger"}
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        "409": {$ref: "#/components/responses/Refused"}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /leases/{name}/attend:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: attend
      summary: Declare a job, and ask what is due
      description: Needs the role `campaign`. A program that runs the job repeats this, and acquires what is `due`.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Attend"}
          application/x-www-form-urlencoded:
            schema: {$ref: "#/components/schemas/Attend"}
      responses:
        "200":
          description: What to do now.
          content:
            application/json:
              schema:
                type: object
                required: [lease, ask_again_in_ms]
                properties:
                  lease: {$ref: "#/components/schemas/Lease"}
                  due: {$ref: "#/components/schemas/Due"}
                  ask_again_in_ms: {type: integer, minimum: 1, description: "Until the next tick, and at most 10 s."}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /leases/{name}/share:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: share
      summary: Ask which of a name's slots to take or give up
      description: Needs the role `campaign`, and changes nothing. Each member holds one of the 256 slots of `NAME:members`, and repeats this.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Share"}
          application/x-www-form-urlencoded:
            schema: {$ref: "#/components/schemas/Share"}
      responses:
        "200":
          description: What to do until it asks again.
          content:
            application/json:
              schema:
                type: object
                required: [share, give_up, adopt, ask_again_in_ms]
                properties:
                  share: {type: integer, description: "Wait in the queue for as many slots as `holding` and `resting` fall short of this, and for no more."}
                  give_up: {type: array, items: {type: integer}, description: "Stop the work of these slots, and release them."}
                  adopt: {type: integer, description: "Try for this many more, with no wait."}
                  ask_again_in_ms: {type: integer}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /groups/{group}:
    parameters: [{$ref: "#/components/parameters/group"}]
    get:
      operationId: group
      summary: List the hosts that run a crontab
      description: Needs the role `read`.
      responses:
        "200": {$ref: "#/components/responses/Group"}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /groups/{group}/report:
    parameters: [{$ref: "#/components/parameters/group"}]
    post:
      operationId: report
      summary: Say which crontab a host has, and ask what is due
      description: >-
        Needs the role `campaign`. `leasesvc cron run` sends this every 10 s. If its version is the group's current one,
        jobs are declared and retired to match. The body is JSON, up to 2 MiB.
      parameters:
        - {name: host, in: query, required: true, schema: {type: string, maxLength: 200}}
        - {name: instance, in: query, required: true, description: New at each start., schema: {$ref: "#/components/schemas/Digest"}}
        - {name: state, in: query, schema: {type: string, enum: [running, draining, stopped], default: running}}
        - {name: version, in: query, description: Absent without a crontab that has jobs., schema: {$ref: "#/components/schemas/Digest"}}
        - {name: fault, in: query, description: Why its latest crontab would not load., schema: {type: string, maxLength: 300}}
        - {name: zone, in: query, description: The host's own time zone., schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [jobs]
              properties:
                jobs: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/CrontabJob"}}
      responses:
        "200": {$ref: "#/components/responses/Group"}
        "409": {$ref: "#/components/responses/Refused"}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /leases/{name}/end-grace:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: endGrace
      summary: Stop waiting for a holder that the database may have forgotten
      description: Needs the role `admin`. It covers the name's slots, and only the latest loss of history.
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        "409": {$ref: "#/components/responses/Refused"}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /leases:
    get:
      operationId: list
      summary: List leases by name
      description: Needs the role `read`. One request looks at 20,000 leases at most, so a page may be short or empty and still have a `next`.
      parameters:
        - {name: prefix, in: query, schema: {type: string}, example: billing/}
        - {name: state, in: query, schema: {$ref: "#/components/schemas/State"}}
        - {name: attention, in: query, description: Only leases that have `trouble`. An unreadable one may show only in the full list., schema: {type: boolean}}
        - {name: after, in: query, description: The last page's `next`., schema: {type: string}}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200":
          description: One page.
          headers:
            Lease-Clock: {$ref: "#/components/headers/Lease-Clock"}
          content:
            application/json:
              schema:
                type: object
                required: [leases]
                properties:
                  leases: {type: array, items: {$ref: "#/components/schemas/Lease"}}
                  next: {type: string, description: Absent on the last page.}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /renewals:
    post:
      operationId: renewals
      summary: Extend up to 1,000 terms
      description: Needs the role `campaign`. The body is JSON, up to 1 MiB. Each entry succeeds or fails by itself. If the database answered for none, the reply is 503.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [renewals]
              properties:
                renewals:
                  type: array
                  maxItems: 1000
                  items: {$ref: "#/components/schemas/Renewal"}
            example:
              renewals:
                - {name: shard/1, secret: 4f9c1e7ab2d84c05a6e3}
                - {name: shard/2, secret: 90b7d35e1c6a48f2b8d1, epoch: 3}
      responses:
        "200":
          description: A result for each entry, in order. One with a `code` is a problem.
          content:
            application/json:
              schema:
                type: object
                required: [results]
                properties:
                  results:
                    type: array
                    items:
                      oneOf: [{$ref: "#/components/schemas/Grant"}, {$ref: "#/components/schemas/Problem"}]
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /batch:
    post:
      operationId: batch
      summary: Acquire, renew and release up to 1,000 times
      description: |
        Needs the role `campaign`. The body is JSON, up to 1 MiB. It is not a transaction: each entry succeeds or fails by itself,
        with its own access check. Those for one name apply in order, except that a release which only withdraws a candidate
        comes last. If the database answered for none, the reply is 503.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [requests]
              properties:
                requests:
                  type: array
                  maxItems: 1000
                  items:
                    type: object
                    description: Its other fields are those of the route that `op` names, apart from `wait`.
                    required: [op, name]
                    additionalProperties: true
                    properties:
                      op: {type: string, enum: [acquire, renew, release]}
                      name: {type: string}
            example:
              requests:
                - {op: release, name: order/17, secret: 4f9c1e7ab2d84c05a6e3}
                - {op: acquire, name: order/18, secret: 90b7d35e1c6a48f2b8d1, ttl: 10s}
      responses:
        "200":
          description: A result for each entry, in order. One with a `code` is a problem.
          content:
            application/json:
              schema:
                type: object
                required: [results]
                properties:
                  results:
                    type: array
                    items:
                      anyOf: [{$ref: "#/components/schemas/Grant"}, {$ref: "#/components/schemas/Lease"}, {$ref: "#/components/schemas/Problem"}]
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /sweep:
    post:
      operationId: sweep
      summary: Send the alerts that are due, and prune
      description: Needs the role `campaign`. It is for platforms that give a server no time between requests.
      responses:
        "204": {description: The sweep is done.}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}

  /healthz:
    get:
      operationId: healthz
      summary: Whether the process answers
      security: []
      responses:
        "200": {$ref: "#/components/responses/OK"}
  /readyz:
    get:
      operationId: readyz
      summary: Whether the server can reach a writable database, and is not shutting down
      security: []
      responses:
        "200": {$ref: "#/components/responses/OK"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics
      description: Needs the role `read`. Only leases within the key's prefixes appear.
      responses:
        "200":
          description: The text format.
          content: {text/plain: {}}
        "503": {$ref: "#/components/responses/Unavailable"}
        4XX: {$ref: "#/components/responses/Problem"}
  /openapi.yaml:
    get:
      operationId: openapi
      summary: This document
      security: []
      responses:
        "200":
          description: OpenAPI 3.0.
          content: {application/yaml: {}}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    basic: {type: http, scheme: basic, description: The key is the password; the user name is ignored.}

  parameters:
    name:
      name: name
      in: path
      required: true
      description: 1 to 200 bytes of printable UTF-8, with no space at either end, and not `.` or `..`. Write `/` as `%2F`.
      schema: {type: string, minLength: 1, maxLength: 200}
      example: nightly
    group:
      name: group
      in: path
      required: true
      description: The crontab's name, with which those of its jobs begin. The key must cover `GROUP/`.
      schema: {type: string, minLength: 1, maxLength: 199}
      example: shop
    limit:
      name: limit
      in: query
      schema: {type: integer, minimum: 1, maximum: 1000, default: 100}

  headers:
    Lease-Clock:
      description: The database's clock, in replies to list, get and expect, and about a group.
      schema: {$ref: "#/components/schemas/Time"}

  responses:
    OK:
      description: It does.
      content:
        application/json:
          schema: {type: object, required: [status], properties: {status: {type: string, enum: [ok]}}}
    Lease:
      description: The lease as it is now.
      headers:
        Lease-Clock: {$ref: "#/components/headers/Lease-Clock"}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Lease"}
          example:
            name: nightly
            state: free
            epoch: 7
            cursor: 7f
            last_success_at: "2026-12-25T03:04:10.5Z"
            previous: {epoch: 7, holder: web-1, acquired_at: "2026-12-25T03:00:00.012Z", ended_at: "2026-12-25T03:04:10.5Z", outcome: released, exit_code: 0}
    Grant:
      description: The term is yours. Count its TTL from when you sent the request, or renew once after a wait.
      headers:
        Lease-Secret: {required: true, schema: {$ref: "#/components/schemas/Secret"}}
        Lease-Name: {description: "With an acquire: the name to renew and release, percent-encoded.", schema: {type: string}}
        Lease-Epoch: {required: true, schema: {$ref: "#/components/schemas/Epoch"}}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Grant"}
          example:
            name: nightly
            state: held
            holder: web-1
            epoch: 7
            ttl_ms: 30000
            acquired_at: "2026-12-25T03:00:00.012Z"
            expires_at: "2026-12-25T03:00:30.012Z"
            expires_in_ms: 30000
            cursor: 7h
            secret: 4f9c1e7ab2d84c05a6e3
    Group:
      description: The group's hosts.
      headers:
        Lease-Clock: {$ref: "#/components/headers/Lease-Clock"}
      content:
        application/json:
          schema:
            type: object
            required: [hosts]
            properties:
              version: {type: string, description: That of the current crontab.}
              trouble: {type: string, description: Why the group needs attention.}
              undeclared: {type: array, items: {type: string}, description: The digests of the current crontab's jobs that have no `schedule`.}
              due: {type: array, items: {$ref: "#/components/schemas/Due"}, description: "After a report, the runs that this host should start."}
              hosts:
                type: array
                items:
                  type: object
                  required: [host, state, current, seen_at]
                  properties:
                    host: {type: string}
                    state: {type: string, enum: [running, draining, stopped, silent]}
                    version: {type: string}
                    current: {type: boolean}
                    seen_at: {$ref: "#/components/schemas/Time"}
                    fault: {type: string}
    Refused:
      description: "`held`, `tick_taken`, `done` or, for a retry, a trigger or a hand-over, `conflict`. `reason` may say more."
      headers:
        Retry-After: {description: "With `held`: seconds until the obstacle lapses, unless it is renewed.", schema: {type: integer}}
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
          example:
            type: about:blank
            title: Conflict
            status: 409
            code: held
            detail: The lease is held. Try again later, or join the queue with wait.
            lease: {name: nightly, state: held, holder: web-1, epoch: 7, cursor: 7h}
    Lost:
      description: "`lost`: stop the work. If `lease` is `revoked` with your epoch, the term lasts until you release it or it expires."
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
          example: {type: "about:blank", title: Gone, status: 410, code: lost, reason: expired, detail: The term is over.}
    Unavailable:
      description: "`unavailable` (the outcome is unknown), `overloaded` or `recovering`."
      headers:
        Retry-After: {required: true, schema: {type: integer}}
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    Problem:
      description: The request was refused and changed nothing.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
          example: {type: "about:blank", title: Bad Request, status: 400, code: invalid, field: ttl, detail: ttl is empty.}

  schemas:
    Duration:
      description: Seconds (`30`, `1.5`), or units up to days (`500ms`, `30s`, `1h30m`, `7d`).
      anyOf: [{type: string}, {type: number}]
    Time: {type: string, format: date-time}
    Epoch:
      description: A term's number and its fencing token. It only rises, and can jump, so store 64 bits.
      type: integer
      format: int64
      minimum: 1
      maximum: 9007199254740991
    Secret:
      description: Proof of one term. Propose a new random one for each attempt, so that a retry is safe.
      type: string
      pattern: "^[!-~]{16,128}$"
    Value: {type: string, maxLength: 4096, description: "Text that the holder publishes, up to 4 KiB."}
    Checkpoint: {type: string, maxLength: 4096, description: "Up to 4 KiB that outlives the term, and comes with every later grant. An empty one clears it."}
    Sequence:
      description: >-
        Raise it with each new `checkpoint`, `value` or `ttl` of a term, and keep it for a retry. A renewal that a later one has
        overtaken is then 409 `conflict`, and such a release leaves the checkpoint alone. A renewal with the term's sequence and other
        content is refused too. With no sequence, the last to arrive wins.
      type: integer
      format: int64
      minimum: 1
      maximum: 9007199254740991
    Note: {type: string, maxLength: 1024, description: Up to 1 KiB.}
    Digest: {type: string, pattern: "^[A-Za-z0-9_-]{1,32}$"}
    CatchUp: {allOf: [{$ref: "#/components/schemas/Duration"}], description: "How late a tick is still due; 0 to 365d, 1h by default."}
    State: {type: string, enum: [held, revoked, free]}

    Acquire:
      type: object
      additionalProperties: false
      properties:
        holder: {type: string, maxLength: 200, description: A label for people; it grants nothing. The default is the caller's IP.}
        ttl: {allOf: [{$ref: "#/components/schemas/Duration"}], description: 1s to 24h; 30s by default.}
        secret: {$ref: "#/components/schemas/Secret"}
        value: {$ref: "#/components/schemas/Value"}
        wait: {allOf: [{$ref: "#/components/schemas/Duration"}], description: Time in the queue; up to 60s.}
        priority: {type: integer, minimum: -1000000, maximum: 1000000, description: The highest goes first; 0 by default.}
        preempt: {type: boolean, description: "Revoke a holder of lower priority that set this too. Needs `wait`."}
        schedule: {type: string, description: "Five cron fields, or `@daily` and its kin. Asks for the latest tick, or for the next if that is within 30 s and a tenth of the gap between them."}
        timezone: {type: string, description: "An IANA zone, which becomes the lease's. By default the lease's if that has the same schedule, or else `default_timezone`. Needs `schedule`."}
        default_timezone: {type: string, description: "The caller's own zone, which gives way to the lease's; UTC by default. Needs `schedule`."}
        tick: {allOf: [{$ref: "#/components/schemas/Time"}], description: "The scheduled time, at most 5 min ahead. Beside `schedule`, one of its ticks, and a fraction of a second is dropped."}
        asked_ago: {allOf: [{$ref: "#/components/schemas/Duration"}], description: "How long ago the caller first asked, up to 365d. With no `tick`, asks for the tick that was current then. Needs `schedule`."}
        attempts: {type: integer, minimum: 1, maximum: 100, description: How often the tick may be started; 1 by default. Its first grant fixes this.}
        min_hold: {allOf: [{$ref: "#/components/schemas/Duration"}], description: No new term until this long after this one began; up to 24h.}
        lock_delay: {allOf: [{$ref: "#/components/schemas/Duration"}], description: "If this term expires, no new one for this long; up to 24h."}
        confirm_within: {allOf: [{$ref: "#/components/schemas/Duration"}], description: "1s to the TTL. Until its first renewal the term lasts only this long, and if it lapses it counts as unstarted. Repeating the acquire does not confirm it."}
        slots: {type: integer, minimum: 1, maximum: 256, description: "Ask for the lowest free one of the leases `NAME:slot-0` and up. Renew and release the name in the grant. Not with a tick, `once` or `preempt`."}
        once: {type: boolean, description: "If this term succeeds, later acquires get `done`. Not with a tick, nor with a name that ends as if an id were missing, such as `event/` or `event/undefined`."}
        fingerprint: {type: string, maxLength: 200, description: "Stands for the request's content. A later acquire with another is 409 `conflict`. Needs `once`."}
        retain: {allOf: [{$ref: "#/components/schemas/Duration"}], description: "5s to 365d. Once the lease has been free for this long, it is deleted. 7d with `once`, and otherwise for ever. Not with a tick."}
        triggered: {type: boolean, description: "Ask for the run that a trigger has called for, in place of a tick."}
        line: {allOf: [{$ref: "#/components/schemas/Digest"}], description: "Refuse with `tick_taken` unless the job's `digest` in the current crontab is this one."}
    Renew:
      type: object
      additionalProperties: false
      required: [secret]
      properties:
        secret: {$ref: "#/components/schemas/Secret"}
        epoch: {$ref: "#/components/schemas/Epoch"}
        ttl: {allOf: [{$ref: "#/components/schemas/Duration"}], description: The term's TTL from now on.}
        checkpoint: {$ref: "#/components/schemas/Checkpoint"}
        sequence: {$ref: "#/components/schemas/Sequence"}
        value: {$ref: "#/components/schemas/Value"}
    Renewal:
      type: object
      additionalProperties: false
      required: [name, secret]
      properties:
        name: {type: string}
        secret: {$ref: "#/components/schemas/Secret"}
        epoch: {$ref: "#/components/schemas/Epoch"}
        ttl: {$ref: "#/components/schemas/Duration"}
        checkpoint: {$ref: "#/components/schemas/Checkpoint"}
        sequence: {$ref: "#/components/schemas/Sequence"}
        value: {$ref: "#/components/schemas/Value"}
    Release:
      type: object
      additionalProperties: false
      required: [secret]
      properties:
        secret: {$ref: "#/components/schemas/Secret"}
        epoch: {$ref: "#/components/schemas/Epoch"}
        exit_code: {type: integer, minimum: 0, maximum: 255, description: "0 is a success. So is none, unless the term was revoked, or took a job's lease with no tick. A term with `once` needs this, `result` or `unstarted`."}
        result: {type: string, maxLength: 16384, description: "Up to 16 KiB that says the work has succeeded. After `once`, a `done` refusal returns it. It is taken even from a term that has expired, if the name is free and not done."}
        note: {$ref: "#/components/schemas/Note"}
        checkpoint: {$ref: "#/components/schemas/Checkpoint"}
        sequence: {$ref: "#/components/schemas/Sequence"}
        unstarted: {type: boolean, description: "Nothing ran: give the tick's attempt back, and lift `min_hold`."}
    Revoke:
      type: object
      additionalProperties: false
      required: [epoch]
      properties:
        epoch: {$ref: "#/components/schemas/Epoch"}
        reason: {$ref: "#/components/schemas/Note"}
        force: {type: boolean, description: "End the term now, though its holder may still be working."}
        to: {type: string, maxLength: 200, description: "The `holder` of the one live candidate that gets the next term, past the queue."}
    Expect:
      type: object
      additionalProperties: false
      properties:
        schedule: {type: string, description: A job that should succeed at each of these ticks.}
        timezone: {type: string, description: "An IANA zone, which becomes the lease's. By default the lease's if that has the same schedule, or else `default_timezone`. Needs `schedule`."}
        default_timezone: {type: string, description: "The caller's own zone, which gives way to the lease's; UTC by default. Needs `schedule`."}
        held: {type: boolean, description: A lease that should always have a holder.}
        late: {allOf: [{$ref: "#/components/schemas/Duration"}], description: "How late a tick or a holder may be; 1s to 365d, 2m by default."}
        failures: {type: integer, minimum: 1, maximum: 100, description: How many failures in a row raise an alert; 1 by default.}
        group: {type: string, maxLength: 200, description: "Who declares it. With `none`, only this group's expectation is dropped."}
        none: {type: boolean, description: "Drop the schedule and the expectation. A failed last run is then no longer trouble."}
    SaveOutput:
      type: object
      additionalProperties: false
      required: [secret, output]
      properties:
        secret: {$ref: "#/components/schemas/Secret"}
        output: {type: string, description: The last 16 KiB are kept. The body may be up to 1 MiB.}
        truncated: {type: boolean, description: The sender has cut off its start already.}
        partial: {type: boolean, description: "The work goes on. If this arrives after the release, it is dropped."}
    Pause:
      type: object
      additionalProperties: false
      properties:
        for: {allOf: [{$ref: "#/components/schemas/Duration"}], description: 1s to 365d; until resumed by default.}
        reason: {$ref: "#/components/schemas/Note"}
    Retry:
      type: object
      additionalProperties: false
      required: [epoch]
      properties:
        epoch: {type: integer, format: int64, minimum: 0, description: The lease's latest.}
    Trigger:
      type: object
      additionalProperties: false
      properties:
        epoch: {type: integer, format: int64, minimum: 0, description: "The lease's latest. With it, a repeat also adds nothing after the run has ended."}
    Attend:
      type: object
      additionalProperties: false
      required: [schedule]
      properties:
        schedule: {type: string}
        timezone: {type: string}
        default_timezone: {type: string}
        catch_up: {$ref: "#/components/schemas/CatchUp"}
        starting: {type: boolean, description: "This is the caller's first request. Otherwise its schedule gives way to one that others attend to."}
    Share:
      type: object
      additionalProperties: false
      required: [slots, member]
      properties:
        slots: {type: integer, minimum: 1, maximum: 256}
        member: {type: integer, minimum: 0, maximum: 255, description: "The caller's slot of `NAME:members`."}
        holding: {type: string, example: "3,0,7", description: "The slots whose work it runs, oldest first."}
        resting: {type: integer, minimum: 0, description: "How many slots it is letting be, since their work ended by itself or will not stop."}
    CrontabJob:
      type: object
      additionalProperties: false
      required: [name, digest]
      properties:
        name: {type: string}
        digest: {allOf: [{$ref: "#/components/schemas/Digest"}], description: It changes with any edit of the line.}
        command_digest: {allOf: [{$ref: "#/components/schemas/Digest"}], description: It changes with what the line runs. Required with `schedule`.}
        line: {type: integer, minimum: 1}
        program: {type: string}
        schedule: {type: string, description: A job without one is neither declared nor retired.}
        timezone: {type: string}
        default_timezone: {type: string}
        catch_up: {$ref: "#/components/schemas/CatchUp"}
        late: {$ref: "#/components/schemas/Duration"}
        failures: {type: integer, minimum: 1, maximum: 100}

    Due:
      type: object
      description: A run to acquire now, with its `tick` or with `triggered`.
      required: [name, ttl_ms]
      properties:
        name: {type: string}
        tick: {$ref: "#/components/schemas/Time"}
        triggered: {type: boolean}
        ttl_ms: {type: integer, description: "The TTL that rides out an outage of two minutes, or of the time between ticks, with a renewal every 5 s."}
    Lease:
      type: object
      description: The members from `holder` to `attempts` describe the running term, and are absent from a free lease.
      required: [name, state, epoch, cursor]
      properties:
        name: {type: string}
        state: {$ref: "#/components/schemas/State"}
        epoch: {type: integer, format: int64, minimum: 0, description: Of the running or last term; 0 before the first.}
        holder: {type: string}
        value: {type: string}
        priority: {type: integer}
        ttl_ms: {type: integer}
        acquired_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
        expires_in_ms: {type: integer, minimum: 0}
        unconfirmed: {type: boolean, description: "It was granted with `confirm_within`, and has not been renewed."}
        sequence: {type: integer, format: int64, description: The highest that a renewal has carried.}
        revoke_reason: {type: string}
        triggered: {type: boolean}
        once: {type: boolean}
        fingerprint: {type: string, description: "The name's first. Only a grant has it."}
        tick: {$ref: "#/components/schemas/Time"}
        attempt: {type: integer}
        attempts: {type: integer}
        available_at: {allOf: [{$ref: "#/components/schemas/Time"}], description: The end of a running `min_hold` or `lock_delay`.}
        schedule: {type: string}
        timezone: {type: string}
        next_tick: {$ref: "#/components/schemas/Time"}
        overdue: {type: boolean, description: "Nothing runs, though a tick has had no success or a holder is expected, for longer than `late`. Or a run has been in the way of a tick for as long."}
        missed_tick: {allOf: [{$ref: "#/components/schemas/Time"}], description: "While overdue, the first tick since the last success, or that a run is in the way of."}
        retry_tick: {allOf: [{$ref: "#/components/schemas/Time"}], description: "The tick that a retry has reopened, until somebody starts it."}
        trouble: {type: string, enum: [unreadable, future, overdue, failed, crontab], description: Why the lease needs attention.}
        crontab_trouble: {type: string, description: "What is wrong with the hosts of the group whose name, with a final slash, this is."}
        trigger_waiting: {type: boolean}
        catch_up_ms: {type: integer, format: int64}
        line:
          type: object
          description: Where the job stands in its crontab.
          required: [number, program]
          properties:
            number: {type: integer}
            program: {type: string}
            waiting: {type: boolean, description: The job that it replaces may still run.}
        expect:
          type: object
          required: [late_ms, failures]
          properties:
            held: {type: boolean}
            late_ms: {type: integer, format: int64}
            failures: {type: integer}
            group: {type: string}
        paused:
          type: object
          properties:
            until: {$ref: "#/components/schemas/Time"}
            reason: {type: string}
            key: {type: string}
        slot: {type: integer, description: The number in the name of a slot.}
        checkpoint: {type: string, description: A `read` key does not see it.}
        done: {type: boolean, description: "A term that was granted with `once` has succeeded."}
        retain_ms: {type: integer, format: int64}
        successor: {type: string, description: The holder that a revoke has chosen for the next term.}
        slots: {type: array, description: "In a GET of a name that has slots, those in use.", items: {$ref: "#/components/schemas/Lease"}}
        last_success_at: {$ref: "#/components/schemas/Time"}
        cursor: {type: string, description: "Opaque. It changes with the epoch, the state and the value."}
        previous: {$ref: "#/components/schemas/EndedTerm"}
        candidates:
          type: array
          description: In a GET of one lease; the first in line is first.
          items:
            type: object
            required: [holder, priority]
            properties:
              holder: {type: string}
              priority: {type: integer}
              slots: {type: integer, description: Set if it waits for a slot.}
    Grant:
      allOf:
        - {$ref: "#/components/schemas/Lease"}
        - type: object
          required: [secret, holder, ttl_ms, acquired_at, expires_at, expires_in_ms]
          properties:
            secret: {$ref: "#/components/schemas/Secret"}
    EndedTerm:
      type: object
      required: [epoch, holder, acquired_at, ended_at, outcome]
      properties:
        epoch: {$ref: "#/components/schemas/Epoch"}
        holder: {type: string}
        acquired_at: {$ref: "#/components/schemas/Time"}
        ended_at: {$ref: "#/components/schemas/Time"}
        outcome: {type: string, enum: [released, failed, expired, revoked, preempted, unstarted]}
        exit_code: {type: integer}
        note: {type: string}
        reason: {type: string, description: Why it was revoked.}
        tick: {$ref: "#/components/schemas/Time"}
        attempt: {type: integer}
        triggered: {type: boolean}
        key: {type: string, description: The name of the key that acquired it.}
        revoked_by: {type: string, description: The name of the key that revoked or preempted it.}
        forced: {type: boolean, description: A revoke ended it without waiting for its holder.}
        revocations:
          type: array
          description: Each order to stop, oldest first, if there was more than one.
          items:
            type: object
            properties:
              reason: {type: string}
              key: {type: string}
              forced: {type: boolean}
    Problem:
      type: object
      required: [type, title, status, code, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        code:
          type: string
          enum: [invalid, unauthorized, forbidden, not_found, method_not_allowed, too_large, unsupported_type,
            held, tick_taken, conflict, done, lost, queue_full, unavailable, overloaded, recovering]
        detail: {type: string, description: What to do; for people.}
        checkpoint: {type: string, description: "With `done`, the last checkpoint."}
        result: {type: string, description: "With `done`, the release's result, if it had one."}
        retry_after: {type: integer, description: "In a list of results, the seconds of `Retry-After`."}
        field: {type: string, description: The field that a 400 is about.}
        reason:
          type: string
          description: >-
            With `lost`, how the term ended. With `held`, it may be `paused`, `done`, `full`, `slots_held` or `name_held`. With `tick_taken`, it is
            `succeeded`, `starting`, `running`, `failed`, `revoked`, `superseded`, `paused`, `no_trigger`, `outdated` or `replacing`. With other codes, the cause.
          enum: [released, failed, expired, revoked, preempted, unstarted, unknown,
            succeeded, starting, running, superseded, paused, stale, no_tick, unreadable,
            done, full, slots_held, name_held, no_candidate, ambiguous, would_be_preempted, recovering,
            fingerprint, no_host, no_trigger, outdated, replacing]
        tick: {allOf: [{$ref: "#/components/schemas/Time"}], description: The tick that was asked for.}
        lease: {$ref: "#/components/schemas/Lease"}
