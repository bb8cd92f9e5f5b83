from diarkit.cli import main

main()
