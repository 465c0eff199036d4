"""What every family of methods shares. No other private code crosses subpackages."""
