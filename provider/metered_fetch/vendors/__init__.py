"""One adapter per fetch API: a request goes out, an Envelope comes back."""
