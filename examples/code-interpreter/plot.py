"""What a model might write: sums data.csv by region, and draws plot.svg."""

import collections
import csv
import html
from pathlib import Path

totals: collections.Counter[str] = collections.Counter()
with open("data.csv", newline="") as file:
    for row in csv.DictReader(file):
        totals[row["region"]] += int(row["units"])

shapes = []
for place, (region, units) in enumerate(totals.most_common()):
    print(region, units)
    top, width = 30 * place, 300 * units // max(totals.values())
    shapes.append(f'<text y="{top + 18}">{html.escape(region)}</text>')
    shapes.append(f'<rect x="80" y="{top}" width="{width}" height="24" fill="steelblue"/>')
size = f'width="380" height="{30 * len(totals)}"'
Path("plot.svg").write_text(f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{"".join(shapes)}</svg>\n')
