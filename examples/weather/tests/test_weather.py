import unittest

from weather.readings import average, warmest
from weather.units import to_fahrenheit


class WeatherTest(unittest.TestCase):
    def test_warmest(self):
        self.assertEqual(warmest([12, 21, 15]), 21)

    def test_average(self):
        self.assertEqual(average([12, 21, 15]), 16)

    def test_fahrenheit(self):
        self.assertEqual(to_fahrenheit(100), 212)
