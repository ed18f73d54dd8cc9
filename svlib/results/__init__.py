from svlib.results.records import *
