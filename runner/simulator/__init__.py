"""A loopback stand-in for every provider: real formats, limits and faults, heuristic answers."""
