"""Recording models on one JetPack, and checking them on the next."""
