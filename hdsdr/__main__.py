from hdsdr.cli import program

program()
