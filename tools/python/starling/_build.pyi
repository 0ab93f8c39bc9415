# The build writes this module.
VERSION: str
PYTORCH: str
