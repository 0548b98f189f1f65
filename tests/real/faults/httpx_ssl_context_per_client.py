"""A hub keeps one httpx client for each device, and every client loads the CA bundle into an SSL context of
its own. The memory is OpenSSL's, behind a tiny Python object. --fixed shares one context. Nothing is sent."""

import ssl
import sys

import certifi
import httpx


class Device:
    def __init__(self, number, verify):
        self.client = httpx.Client(headers={"x-device": str(number)}, verify=verify, trust_env=False)

    def status_request(self):
        return self.client.build_request("GET", "https://127.0.0.1/status")


def main():
    verify = ssl.create_default_context(cafile=certifi.where()) if "--fixed" in sys.argv else True
    devices = [Device(number, verify) for number in range(232)]
    for _ in range(10):
        prepared = sum(len(device.status_request().headers) for device in devices)
    print(prepared)
    for device in devices:
        device.client.close()


main()
