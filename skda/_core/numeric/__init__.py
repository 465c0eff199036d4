"""Array routines shared by the methods. Nothing here knows about estimators."""
