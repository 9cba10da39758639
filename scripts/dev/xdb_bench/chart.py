"""The README's chart: xdb beside the fastest peer on each route."""

from .report import Results

# The workload, its title, xdb's contender and the peer, each with the same number of writers.
ROUTES = [
    ("mariadb-mariadb", "MariaDB to MariaDB", "xdb, 2 channels", "mydumper"),
    ("mariadb-postgres", "MariaDB to PostgreSQL", "xdb", "DuckDB"),
    ("postgres-postgres", "PostgreSQL to PostgreSQL", "xdb", "psql pipe"),
    ("postgres-mariadb", "PostgreSQL to MariaDB", "xdb", "DuckDB"),
    ("archive", "Archive a fifth of the rows", "xdb", "pt-archiver, bulk"),
    ("cassandra-cassandra", "Cassandra to Cassandra", "xdb", "cqlsh"),
]
WIDTH, TITLE_WIDTH, LONGEST_BAR, BAR, ROUTE = 720, 190, 360, 16, 46


def svg(results: Results, rows: int) -> str:
    shapes = [f'<text x="10" y="22" font-weight="bold">Seconds for {rows:,} rows. Shorter is better</text>']
    top = 38
    for workload, title, ours, peer in ROUTES:
        costs = results.get(workload, {})
        bars = [(name, cost.wall) for name in (ours, peer) if (cost := costs.get(name))]
        if len(bars) < 2:
            continue
        shapes.append(f'<text x="10" y="{top + BAR + 5}">{title}</text>')
        for place, (name, seconds) in enumerate(bars):
            length, y = round(LONGEST_BAR * seconds / max(wall for _, wall in bars)), top + place * (BAR + 1)
            colour = "#1f6feb" if name == ours else "#afb8c1"
            shapes.append(f'<rect x="{TITLE_WIDTH}" y="{y}" width="{length}" height="{BAR}" fill="{colour}"/>')
            shapes.append(f'<text x="{TITLE_WIDTH + length + 6}" y="{y + BAR - 3}">{seconds:.1f} {name}</text>')
        top += ROUTE
    font = 'font-family="sans-serif" font-size="13"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top}" {font}>'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])
