"""Trade a replayed feed of bars on paper, telling the agent what the broker really holds.

python examples/paper_trading.py RUN BARS.csv

The CSV has the columns time, open, high, low and close. Its first 1,000 rows are only history. To go live, replace
`PaperBroker` and the loop's feed with those of a trading engine.
"""

import sys

import pandas as pd

import foxhunt

HISTORY = 1000


class PaperBroker:
    """Fills an order at the next bar's open, for a cost of its own."""

    def __init__(self, cost_bps):
        self.cost, self.position, self.cash, self.order, self.fills = cost_bps * 1e-4, 0.0, 0.0, 0.0, 0

    def see(self, bar):
        self.cash -= self.order * bar["open"] + abs(self.order * bar["open"]) * self.cost
        self.position += self.order
        self.fills += self.order != 0
        self.order = 0.0


bars = pd.read_csv(sys.argv[2])
agent, broker = foxhunt.Agent(sys.argv[1]), PaperBroker(cost_bps=1.5)
agent.warm_up(bars[:HISTORY])

for bar in bars[HISTORY:].to_dict("records"):
    try:
        if bar["open"] > 0:
            broker.see(bar)
        decision = agent.step(bar, position=broker.position)
    except foxhunt.DataError as error:
        print(f"Skipped: {error}", file=sys.stderr)
        continue
    if decision.decided:
        broker.order = decision.units
    worth = broker.cash + broker.position * bar["close"]

print(f"{broker.fills} fills. The account made {worth:.2f}, and holds {broker.position:.4f} units.")
