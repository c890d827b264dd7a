"""Starting and reaching Ray. `find_site` decides where a sweep runs, and on how many workers.

Start Ray only through `PrivateRay`: a plain `ray.init()` contacts the cloud metadata addresses.
"""
