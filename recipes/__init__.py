"""Named settings, one TOML file per method and recipe."""
