"""`--batch-api`: calls gathered into a provider's half-price batches, a round at a time."""
