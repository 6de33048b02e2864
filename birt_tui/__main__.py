from birt_tui.cli import main

main()
