plait_layer(chat USES engine)
