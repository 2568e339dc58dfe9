if(TARGET plait_backend)
  plait_layer(kv USES backend)
endif()
