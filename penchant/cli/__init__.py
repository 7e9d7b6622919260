"""The commands and their terminal output. Nothing else imports this package."""
