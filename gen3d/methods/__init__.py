"""Which networks, which losses and which stages. No files and no printing."""
