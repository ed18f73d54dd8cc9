from svlib.course.lesson import *
