"""The bytes of a .tzp file: records, header, index and checksums."""
