"""What the commands print: errors, progress and tables. Users' text is never read as markup."""
