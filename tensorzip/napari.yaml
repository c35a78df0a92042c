name: tensorzip
display_name: tensorzip
contributions:
  commands:
    - id: tensorzip.read
      title: Open a .tzp file
      python_name: tensorzip.napari_reader:reader_for
  readers:
    - command: tensorzip.read
      filename_patterns: ["*.tzp"]
      accepts_directories: false
