"""Named checks that every rule must pass, with every loss and modifier that it takes."""
