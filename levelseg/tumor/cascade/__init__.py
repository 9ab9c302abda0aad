"""The default model: small networks, from coarse to fine, each of which sees what the one before it believed."""
