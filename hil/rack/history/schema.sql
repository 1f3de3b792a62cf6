-- One for each rack file. Its baselines are its own.
CREATE TABLE racks (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL,              -- where it last ran
    path_in_repository TEXT,
    origin TEXT,                     -- of its git repository, without scheme or credentials
    first_commit TEXT
);

-- One for each `hil rack run`.
CREATE TABLE nights (
    id INTEGER PRIMARY KEY,
    rack INTEGER NOT NULL REFERENCES racks,
    rack_file TEXT NOT NULL,
    host TEXT NOT NULL,
    started TEXT NOT NULL,           -- ISO 8601, in the host's time zone
    ended TEXT,                      -- null while it runs, and if it was killed
    git_commit TEXT,
    git_dirty INTEGER NOT NULL,
    hil TEXT NOT NULL,
    verdict TEXT NOT NULL,           -- never 'pass' before it has ended
    error TEXT
);
CREATE INDEX nights_of_rack ON nights (rack, id);

-- One job on one kind of board.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    night INTEGER NOT NULL REFERENCES nights,
    name TEXT NOT NULL,
    board TEXT NOT NULL,
    slot TEXT,
    outputs TEXT NOT NULL,           -- the verdict before the gates
    verdict TEXT NOT NULL,
    record TEXT NOT NULL             -- JSON. Under "job" are the fields that `hil rack run --json` gives it
);
CREATE INDEX jobs_of_night ON jobs (night, verdict);

CREATE TABLE slots (
    night INTEGER NOT NULL REFERENCES nights,
    name TEXT NOT NULL,
    board TEXT NOT NULL,
    probe TEXT NOT NULL,
    state TEXT NOT NULL,
    reason TEXT NOT NULL,
    since TEXT NOT NULL,
    failures INTEGER NOT NULL,
    jobs INTEGER NOT NULL
);
CREATE INDEX slots_of_night ON slots (night);

-- Metrics that may be compared with each other.
CREATE TABLE series (
    id INTEGER PRIMARY KEY,
    rack INTEGER NOT NULL REFERENCES racks,
    job TEXT NOT NULL,
    board TEXT NOT NULL,
    measure TEXT NOT NULL,
    model TEXT NOT NULL,
    input TEXT NOT NULL,
    clock_hz INTEGER NOT NULL,
    source TEXT NOT NULL,            -- of the cycles, then anything else that makes counts incomparable
    baseline INTEGER,
    baseline_job INTEGER REFERENCES jobs,
    UNIQUE (rack, job, board, measure, model, input, clock_hz, source)
);

CREATE TABLE points (
    series INTEGER NOT NULL REFERENCES series,
    night INTEGER NOT NULL REFERENCES nights,
    job INTEGER NOT NULL REFERENCES jobs,
    value INTEGER NOT NULL,
    baseline INTEGER,                -- as it was that night
    most_allowed INTEGER,
    PRIMARY KEY (series, night, job)
) WITHOUT ROWID;
