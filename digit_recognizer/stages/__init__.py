"""One module a command: flags in, library call, result out."""
