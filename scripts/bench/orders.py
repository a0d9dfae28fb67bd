"""Six everyday jobs, and their input. The rows are short and their times are numbers, which suits
Flink, and there are millions of keys."""

from pathlib import Path

from peers import run_weir

PARALLELISM = 2
COLUMNS = "account BIGINT, shop INT, amount INT, page STRING, ms BIGINT"
JOBS = {
    "filter": (
        "account BIGINT, cents INT, page STRING",
        "SELECT account, amount * 100, page FROM orders WHERE amount > 900",
    ),
    "tumble": (
        "shop INT, window_end TIMESTAMP(3), n BIGINT, total BIGINT",
        "SELECT shop, window_end, COUNT(*), SUM(CAST(amount AS BIGINT)) "
        "FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '10' SECOND)) "
        "GROUP BY shop, window_start, window_end",
    ),
    "hop-top-n": (
        "shop INT, window_end TIMESTAMP(3), n BIGINT",
        "SELECT shop, window_end, n FROM (SELECT *, ROW_NUMBER() OVER "
        "(PARTITION BY window_start, window_end ORDER BY n DESC, shop) AS place FROM ("
        "SELECT shop, window_start, window_end, COUNT(*) AS n FROM TABLE(HOP(TABLE orders, "
        "DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND)) "
        "GROUP BY shop, window_start, window_end)) WHERE place <= 3",
    ),
    "group-by": (
        "account BIGINT, n BIGINT, total BIGINT",
        "SELECT account, COUNT(*), SUM(CAST(amount AS BIGINT)) FROM orders GROUP BY account",
    ),
    "join": (
        "account BIGINT, small INT, page STRING",
        "SELECT a.account, a.amount, b.page FROM orders a JOIN orders b ON a.account = b.account "
        "WHERE a.amount <= 250 AND b.amount > 750",
    ),
    "top-n": (
        "shop INT, account BIGINT, amount INT",
        "SELECT shop, account, amount FROM (SELECT shop, account, amount, ROW_NUMBER() OVER "
        "(PARTITION BY shop ORDER BY amount DESC, account) AS place FROM orders) WHERE place <= 10",
    ),
}
# Raced only when named, and in no headline figure.
OTHER_JOBS = {
    "pattern": (
        "shop INT, high INT, low INT, falls BIGINT",
        "SELECT * FROM orders MATCH_RECOGNIZE (PARTITION BY shop ORDER BY ts, account "
        "MEASURES S.amount AS high, LAST(D.amount) AS low, COUNT(D.amount) AS falls "
        "AFTER MATCH SKIP PAST LAST ROW PATTERN (S D+ U) WITHIN INTERVAL '10' SECOND "
        "DEFINE D AS D.amount < COALESCE(LAST(D.amount, 1), S.amount), "
        "U AS U.amount > LAST(D.amount))",
    ),
}
ALL_JOBS = JOBS | OTHER_JOBS


def generate(folder: Path, form: str, rows: int, keys: int, files: int = PARALLELISM) -> list[Path]:
    """Time-ordered files, with 20,000 rows in all to a second of event time."""
    count = rows // files
    for seed in range(files):
        run_weir(
            f"""CREATE TABLE made (n BIGINT, account BIGINT, shop INT, amount INT, page STRING)
                WITH ('connector' = 'datagen', 'rows-per-second' = '1000000000', 'seed' = '{seed}',
                  'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '{count}',
                  'fields.account.min' = '1', 'fields.account.max' = '{keys}',
                  'fields.shop.min' = '1', 'fields.shop.max' = '10000', 'fields.page.length' = '16',
                  'fields.amount.min' = '1', 'fields.amount.max' = '1000');
                CREATE TABLE orders ({COLUMNS}) WITH ('connector' = 'filesystem',
                  'format' = '{form}', 'path' = '{folder}',
                  'sink.rolling-policy.file-size' = '1000 gb');
                INSERT INTO orders SELECT account, shop, amount, page,
                  1700000000000 + n * {files} / 20 FROM made;""",
            1,
        )
    return list(folder.glob("part-*"))


def script(job: str, form: str, orders: Path, sink: str = "'connector' = 'blackhole'") -> str:
    columns, query = ALL_JOBS[job]
    return f"""CREATE TABLE orders ({COLUMNS}, ts AS TO_TIMESTAMP_LTZ(ms, 3),
                 WATERMARK FOR ts AS ts - INTERVAL '1' SECOND)
                 WITH ('connector' = 'filesystem', 'path' = '{orders}', 'format' = '{form}');
               CREATE TABLE results ({columns}) WITH ({sink});
               INSERT INTO results {query};"""
