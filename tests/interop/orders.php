<?php
// The demo's contract on PHP's SoapServer, which decodes each request by the WSDL's types.

final class Orders
{
    public function placeOrder(object $request): array
    {
        // Shows the test what PHP understood, and in which protocol.
        $seen = json_encode(['request' => $request, 'content_type' => $_SERVER['CONTENT_TYPE']]);
        return [
            'id' => 9007199254740993,
            'status' => 'open',
            'placed' => '2024-03-01T10:00:00',
            'customer' => $seen,
            'line' => $request->line,
            'payment' => $request->payment,
            'total' => '12345678901234567890.10',
        ];
    }

    public function getOrder(object $request): never
    {
        throw new SoapFault('Client', 'no such order', null, ['id' => $request->id], 'OrderNotFound');
    }

    public function cancelOrder(object $request): never
    {
        throw new SoapFault('Server', 'the books are closed');
    }
}

$server = new SoapServer(getenv('WSDL'), ['features' => SOAP_SINGLE_ELEMENT_ARRAYS, 'cache_wsdl' => WSDL_CACHE_NONE]);
$server->setClass(Orders::class);
$server->handle();
