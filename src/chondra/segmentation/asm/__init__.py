"""González and Escalante-Ramírez 2014: a two-click active shape model of femoral cartilage.

Points are complex numbers, in pixels of 0.414 mm: the real part runs backwards, the imaginary upwards.
"""
