from corridor.api.guard import resource

routes = resource("batches")
