"""The hours and gigabytes of the jobs that are still to do, from a few timed steps on stand-ins."""
