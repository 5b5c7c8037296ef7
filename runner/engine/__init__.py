"""Everything behind `ctx.ask`: channels, limits, retries and the budget. It needs no store."""
