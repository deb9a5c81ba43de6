"""Apart from the package's own file, so that the service can name it without importing the API."""

VERSION = "0.3.0"
