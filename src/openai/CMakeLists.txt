plait_layer(openai USES engine)
