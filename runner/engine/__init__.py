"""Workers, limits, retries, the budget and replay: everything behind `ctx.ask`."""
