"""The screens of named models: listing them, editing them, and their versions."""
