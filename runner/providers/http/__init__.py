"""The two HTTP transports."""
