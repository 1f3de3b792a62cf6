"""The Cortex-M core: Unicorn executes, and the rest of what Arm specifies is added here."""
