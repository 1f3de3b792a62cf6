/* An image in RAM serves every family, since it sets up no clock and no pin. */
