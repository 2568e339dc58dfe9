plait_layer(speculation USES models scheduler sampling)
