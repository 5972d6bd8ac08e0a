from toyfast.cli import main

main()
