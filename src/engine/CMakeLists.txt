plait_layer(engine USES base program backend calibration formats models kv sampling text grammar
                        scheduler speculation)
target_compile_definitions(plait_engine PRIVATE PLAIT_VERSION="${PROJECT_VERSION}")
